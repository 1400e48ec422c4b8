import { fork } from "node:child_process";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { whyAbsent } from "../test/support/servers.ts";
import { drawChart } from "./chart.ts";
import { findScenarios, scenarioFiles } from "./find.ts";
import { installPeers } from "./peers/installed.ts";
import { MACHINE, report } from "./report.ts";
import type { Outcome } from "./table.ts";

const CHART = "docs/benchmark.svg";

/** Each file gets a new process. Starting a program costs more from a large one, and most peers start one a call. */
async function measureApart(file: string, words: string[]): Promise<Outcome[]> {
  const outcomes: Outcome[] = [];
  // JSON would turn NaN, which misses every target, into null, which meets them.
  const worker = fork(new URL("worker.ts", import.meta.url), [file, ...words], { serialization: "advanced" });
  worker.on("message", (more: Outcome[]) => outcomes.push(...more));
  const [code, signal] = await once(worker, "close");
  return code === 0 ? outcomes : [...outcomes, { name: file, failed: `its process ended with ${signal ?? code}` }];
}

const words = process.argv.slice(2);
// A whole run should fail at once, if it must.
if (words.length === 0 && !whyAbsent("docker", "ssh")) installPeers();
const outcomes: Outcome[] = [];
for (const file of scenarioFiles()) {
  if (words.length === 0 || (await findScenarios(file, words)).length > 0)
    outcomes.push(...(await measureApart(file, words)));
}
if (outcomes.length === 0) {
  console.error(`No scenario in bench/scenarios matches "${words.join(" ")}".`);
  process.exit(2);
}
report(outcomes);

if (words.length === 0 && outcomes.every((outcome) => "ours" in outcome)) {
  await writeFile(new URL(`../${CHART}`, import.meta.url), drawChart(outcomes, MACHINE));
  console.log(`The chart is in ${CHART}.`);
} else console.log(`${CHART} is left as it was, since not every scenario ran to its end.`);
