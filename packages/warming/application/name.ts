/** The `request_name` of our own replays. */
export const REPLAY_NAME = "forerunner";
