import "./set-up.js";
import { run } from "./run.js";

run(process.execPath, ["examples/tour.js", ...process.argv.slice(2)]);
