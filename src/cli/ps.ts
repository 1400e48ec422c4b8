import { columns, timeCell } from "./columns.ts";
import type { Invocation } from "./invocation.ts";
import { type Found, findSandboxes, type ListFlags, shortId } from "./sandboxes.ts";

export async function ps(invocation: Invocation<ListFlags & { json?: boolean }>): Promise<number> {
  const { found, complete } = await findSandboxes(invocation);
  found.sort((a, b) => Number(b.sandbox.createdAt) - Number(a.sandbox.createdAt));
  await (invocation.options.snapshots ? printSnapshots : printSandboxes)(found, invocation);
  return complete ? 0 : 1;
}

function printSandboxes(found: Found[], { options, terminal }: Invocation<{ json?: boolean }>): Promise<void> {
  if (options.json) {
    const sandboxes = found.map(({ backend, sandbox: { id, taskId, state, createdAt } }) => ({
      backend,
      id,
      taskId,
      state,
      createdAt,
    }));
    return terminal.printJson({ schemaVersion: 1, sandboxes });
  }
  const rows = found.map(({ backend, sandbox }) => [
    shortId(sandbox),
    backend,
    sandbox.taskId ?? "-",
    sandbox.state,
    timeCell(sandbox.createdAt),
  ]);
  return terminal.write("stdout", columns([["ID", "BACKEND", "TASK", "STATE", "CREATED"], ...rows]));
}

function printSnapshots(found: Found[], { options, terminal }: Invocation<{ json?: boolean }>): Promise<void> {
  if (options.json) {
    const snapshots = found.map(({ backend, sandbox: { id, createdAt } }) => ({ backend, id, createdAt }));
    return terminal.printJson({ schemaVersion: 1, snapshots });
  }
  const rows = found.map(({ backend, sandbox }) => [shortId(sandbox), backend, timeCell(sandbox.createdAt)]);
  return terminal.write("stdout", columns([["ID", "BACKEND", "CREATED"], ...rows]));
}
