// Writes guesthouse.schema.json from the zod schemas. It is the last step of the build.
import { writeFileSync } from "node:fs";
import { configJsonSchema } from "../src/config/json-schema.ts";

const text = JSON.stringify(await configJsonSchema(), null, 2);
writeFileSync(new URL("../guesthouse.schema.json", import.meta.url), `${text}\n`);
