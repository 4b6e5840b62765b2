// Fixed random numbers for projects and variants, as SQL, so that every read of the log samples the same ones.

/** A sample takes the projects whose draw is highest. */
export const PROJECT_DRAW = "cityHash64(project_id) % 0x40000000";

/** From 0 up to 1. */
export const VARIANT_DRAW = "variant_id % 1000003 / 1000003";
