import { columns } from "./columns.ts";
import type { Invocation } from "./invocation.ts";
import { findSandboxes, type ListFlags, shortId } from "./sandboxes.ts";

export async function ps(invocation: Invocation<ListFlags & { json?: boolean }>): Promise<number> {
  const { options, terminal } = invocation;
  const { found, complete } = await findSandboxes(invocation);
  found.sort((a, b) => Number(b.sandbox.createdAt) - Number(a.sandbox.createdAt));
  if (options.json) {
    const sandboxes = found.map(({ backend, sandbox: { id, taskId, state, createdAt } }) => ({
      backend,
      id,
      taskId,
      state,
      createdAt,
    }));
    await terminal.printJson({ schemaVersion: 1, sandboxes });
  } else {
    const rows = found.map(({ backend, sandbox }) => [
      shortId(sandbox),
      backend,
      sandbox.taskId ?? "-",
      sandbox.state,
      sandbox.createdAt?.toISOString().replace(/\.\d+Z$/, "Z") ?? "-",
    ]);
    await terminal.write("stdout", columns([["ID", "BACKEND", "TASK", "STATE", "CREATED"], ...rows]));
  }
  return complete ? 0 : 1;
}
