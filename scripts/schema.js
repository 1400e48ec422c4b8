// Writes guesthouse.schema.json from the built zod schemas. It is the last step of the build.
import { writeFileSync } from "node:fs";
import { configJsonSchema } from "../dist/src/config/json-schema.js";

const text = JSON.stringify(await configJsonSchema(), null, 2);
writeFileSync(new URL("../guesthouse.schema.json", import.meta.url), `${text}\n`);
