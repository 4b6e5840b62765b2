// Saves a Postgres that has just been initialised. Loading it takes a fifth of the time that initialising one does.
import { writeFile } from "node:fs/promises";
import { PGlite } from "@electric-sql/pglite";

const db = await PGlite.create();
await writeFile(new URL(import.meta.resolve("#empty-postgres")), (await db.dumpDataDir("gzip")).stream());
await db.close();
