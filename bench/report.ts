import { availableParallelism, cpus, release, type } from "node:os";
import { whyAbsent } from "../test/support/servers.ts";
import type { Scenario } from "./harness.ts";
import { fallsShort, formatTable, type Outcome } from "./table.ts";

export const MACHINE = `Node ${process.versions.node}, ${type()} ${release()}, ${availableParallelism()} cores of ${cpus()[0]?.model}`;

/** Prints the table. The exit code is 1 if a scenario failed or missed a target. */
export function report(outcomes: readonly Outcome[]): void {
  console.log(
    `\n${formatTable(outcomes)}\n\nTimes are medians. ${MACHINE}. It took ${Math.round(process.uptime())} s.`,
  );
  if (outcomes.some(fallsShort)) process.exitCode = 1;
}

export async function measure(scenario: Scenario): Promise<Outcome[]> {
  const { name, needs = [] } = scenario;
  const skipped = whyAbsent(...needs);
  if (skipped) return [{ name, skipped }];
  console.error(`Measuring: ${name}`);
  const outcomes: Outcome[] = [];
  try {
    for await (const row of scenario.run()) outcomes.push(row);
  } catch (error) {
    console.error(error);
    outcomes.push({ name, failed: "see the error above" });
  }
  return outcomes;
}
