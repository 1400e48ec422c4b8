import type { Case } from "./case.ts";
import { fileCases } from "./files.ts";
import { guestCases } from "./guest.ts";
import { inputCases } from "./input.ts";
import { lifecycleCases } from "./lifecycle.ts";
import { liveCases } from "./live.ts";
import { outputCases } from "./output.ts";
import { processCases } from "./processes.ts";
import { stateCases } from "./state.ts";
import { syncCases } from "./sync.ts";

export type { Case, CaseContext } from "./case.ts";
export { type CaseOutcome, ConformanceRunner, type Subject } from "./runner.ts";

/** The behaviours that every backend must show, by topic. */
export const conformanceSuite: Record<string, readonly Case[]> = {
  "shell state": stateCases,
  input: inputCases,
  output: outputCases,
  processes: processCases,
  files: fileCases,
  lifecycle: lifecycleCases,
  sync: syncCases,
  Runs: guestCases(),
  "long-lived work": liveCases,
};
