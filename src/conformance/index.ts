import type { Case } from "./case.ts";
import { stateCases } from "./state.ts";

export type { Case, CaseContext } from "./case.ts";
export { type CaseOutcome, ConformanceRunner, type Subject } from "./runner.ts";

/** The behaviours that every backend must show, by topic. */
export const conformanceSuite: Record<string, readonly Case[]> = {
  "shell state": stateCases,
};
