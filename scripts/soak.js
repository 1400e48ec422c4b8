import "./set-up.js";
import { run } from "./run.js";

run(process.execPath, ["--expose-gc", "--import", "tsx", "bench/soak/main.ts", ...process.argv.slice(2)]);
