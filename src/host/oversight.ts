import type { Plan } from "./plan.ts";
import type { RunRequest } from "./request.ts";
import type { Change, Confinement, Receipt, RunIdentity, RunResponse } from "./response.ts";

export interface RunScope {
  runIdentity: RunIdentity;
  executionId: string;
}

export interface CallAction extends RunScope {
  kind: "call";
  sequence: number;
  capability: string;
  /** As JSON. They have passed the capability's schema. */
  arguments: unknown;
  effects: boolean;
  /** Whether these are the arguments that the authorizer itself put in place of the Guest's. */
  edited: boolean;
}

export interface ExportAction extends RunScope {
  kind: "export";
  /** The workspace, as the Host was given it. */
  folder: string;
  changes: readonly Pick<Change, "path" | "change">[];
}

/** With `arguments`, a call is checked again from the start, and the authorizer is asked once more. */
export type Decision = { allow: true; arguments?: unknown } | { allow: false; reason: string };

/** Is asked before each call and each export. The Run's clock stands still meanwhile. If it throws, that is a denial. */
export type Authorizer = (action: CallAction | ExportAction, signal: AbortSignal) => Decision | Promise<Decision>;

export type Reply =
  { outcome: "ok"; value: unknown } | { outcome: "denied" | "error" | "timeout"; code: string; message: string };

export type RunEvent = RunScope &
  (
    | { type: "run_starting"; request: RunRequest; plan: Plan; confinement: Confinement }
    | { type: "call_starting"; action: CallAction }
    | { type: "call_finished"; arguments: unknown; reply: Reply; receipt: Receipt }
    | { type: "export_starting"; action: ExportAction }
    | { type: "export_finished"; changes: readonly Change[] }
    | { type: "run_finished"; response: RunResponse }
  );

/**
 * Is told of each effect before it is dispatched and after, and is waited for. If it throws at a `_starting` event,
 * the effect does not happen. If it throws at a `_finished` event, that is a warning.
 */
export type Observer = (event: RunEvent) => void | Promise<void>;

/** Answers calls in place of the Broker's checks and every handler, as a replay does. */
export type Responder = (call: { sequence: number; capability: string; arguments: unknown }) => Reply | Promise<Reply>;
