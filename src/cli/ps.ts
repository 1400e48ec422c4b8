import { columns } from "./columns.ts";
import type { Invocation } from "./invocation.ts";
import { type Found, findSandboxes, type ListFlags, shortId } from "./sandboxes.ts";

export async function ps(invocation: Invocation<ListFlags & { json?: boolean }>): Promise<number> {
  const { options, terminal } = invocation;
  const { found, complete } = await findSandboxes(invocation);
  found.sort((a, b) => Number(b.sandbox.createdAt) - Number(a.sandbox.createdAt));
  if (options.snapshots) await printSnapshots(found, invocation);
  else if (options.json) {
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
      created(sandbox),
    ]);
    await terminal.write("stdout", columns([["ID", "BACKEND", "TASK", "STATE", "CREATED"], ...rows]));
  }
  return complete ? 0 : 1;
}

function printSnapshots(found: Found[], { options, terminal }: Invocation<{ json?: boolean }>): Promise<void> {
  if (options.json) {
    const snapshots = found.map(({ backend, sandbox: { id, createdAt } }) => ({ backend, id, createdAt }));
    return terminal.printJson({ schemaVersion: 1, snapshots });
  }
  const rows = found.map(({ backend, sandbox }) => [shortId(sandbox), backend, created(sandbox)]);
  return terminal.write("stdout", columns([["ID", "BACKEND", "CREATED"], ...rows]));
}

function created({ createdAt }: Found["sandbox"]): string {
  return createdAt?.toISOString().replace(/\.\d+Z$/, "Z") ?? "-";
}
