import "./set-up.js";
import { run } from "./run.js";

run(process.execPath, ["node_modules/vitest/vitest.mjs", "run", ...process.argv.slice(2)]);
