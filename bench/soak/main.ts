import { measure, report } from "../report.ts";
import { soak } from "./scenario.ts";

const commands = Number(process.argv[2] ?? 100_000);
if (!Number.isInteger(commands) || commands < 1000) {
  console.error("The soak's one argument is a number of commands, 1000 or more.");
  process.exit(2);
}
report(await measure(soak(commands)));
