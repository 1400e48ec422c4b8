import { readdir } from "node:fs/promises";
import { availableParallelism, cpus, release, type } from "node:os";
import { whyAbsent } from "../test/support/servers.ts";
import type { Scenario } from "./harness.ts";
import { fallsShort, formatTable, type Outcome } from "./table.ts";

const FOLDER = new URL("scenarios/", import.meta.url);

/** The scenarios whose file and name hold every one of the words. */
async function findScenarios(words: string[]): Promise<Scenario[]> {
  const found: Scenario[] = [];
  for (const file of (await readdir(FOLDER)).filter((name) => name.endsWith(".ts")).sort()) {
    const exported: Scenario | Scenario[] = (await import(new URL(file, FOLDER).href)).default;
    const matches = ({ name }: Scenario): boolean =>
      words.every((word) => `${file} ${name}`.toLowerCase().includes(word.toLowerCase()));
    found.push(...[exported].flat().filter(matches));
  }
  return found;
}

async function* measure(scenario: Scenario): AsyncIterable<Outcome> {
  const { name, needs = [] } = scenario;
  const skipped = whyAbsent(...needs);
  if (skipped) return yield { name, skipped };
  console.error(`Measuring: ${name}`);
  try {
    yield* scenario.run();
  } catch (error) {
    console.error(error);
    yield { name, failed: "see the error above" };
  }
}

const words = process.argv.slice(2);
const scenarios = await findScenarios(words);
if (scenarios.length === 0) {
  console.error(`No scenario in bench/scenarios matches "${words.join(" ")}".`);
  process.exit(2);
}

const outcomes: Outcome[] = [];
for (const scenario of scenarios) {
  for await (const outcome of measure(scenario)) outcomes.push(outcome);
}
console.log(`\n${formatTable(outcomes)}\n`);
console.log(
  `Times are medians. Node ${process.versions.node}, ${type()} ${release()}, ${availableParallelism()} cores of ${cpus()[0]?.model}.`,
);
if (outcomes.some(fallsShort)) process.exitCode = 1;
