import { readdirSync } from "node:fs";
import type { Scenario } from "./harness.ts";

const FOLDER = new URL("scenarios/", import.meta.url);

export function scenarioFiles(): string[] {
  return readdirSync(FOLDER)
    .filter((name) => name.endsWith(".ts"))
    .sort();
}

/** A file's scenarios that have every one of the words in their own name or the file's. */
export async function findScenarios(file: string, words: readonly string[]): Promise<Scenario[]> {
  const exported: Scenario | Scenario[] = (await import(new URL(file, FOLDER).href)).default;
  return [exported]
    .flat()
    .filter(({ name }) => words.every((word) => `${file} ${name}`.toLowerCase().includes(word.toLowerCase())));
}
