export default `
-- When the cache is emptied, if the profile says that it is: {"every": seconds, "offset": seconds}.
alter table warms add clock jsonb;
`;
