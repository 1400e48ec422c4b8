export { type CallContext, type Capability, defineCapability } from "./capability.ts";
export { Host, type HostOptions } from "./host.ts";
export type {
  Authorizer,
  CallAction,
  Decision,
  ExportAction,
  Observer,
  Reply,
  Responder,
  RunEvent,
} from "./oversight.ts";
export type { Plan } from "./plan.ts";
export type { Profile } from "./profile.ts";
export type { Requirement, RunRequest } from "./request.ts";
export type {
  Change,
  Confinement,
  Disposition,
  Metrics,
  Receipt,
  RunError,
  RunIdentity,
  RunResponse,
} from "./response.ts";
export type { RunOptions } from "./run.ts";
