export default `
-- Set while a scanner is calling the agent and storing its answer. Once it has passed, that scanner has given up or died.
alter table requests add call_ends_at timestamptz;
`;
