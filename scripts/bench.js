import "./set-up.js";
import { run } from "./run.js";

run(process.execPath, ["--import", "tsx", "bench/main.ts", ...process.argv.slice(2)]);
