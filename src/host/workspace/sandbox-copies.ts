import type { BaseEnvironment } from "../../environment/base.ts";
import { GuesthouseError } from "../../environment/errors.ts";
import type { Connection } from "../../environment/resident/connection.ts";
import type { WorkspaceCopy } from "./copy.ts";
import type { WorkspaceSettings } from "./options.ts";

export class SandboxCopies {
  // biome-ignore lint/complexity/noUselessConstructor: for now
  constructor(_environment: BaseEnvironment, _workspace: WorkspaceSettings | undefined) {
    // It has nothing to keep.
  }

  make(_connection: Connection, _signal: AbortSignal): Promise<WorkspaceCopy> {
    return Promise.reject(new GuesthouseError("unsupported", "This release cannot copy a workspace."));
  }

  close(): Promise<void> {
    return Promise.resolve();
  }
}
