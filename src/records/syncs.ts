import type { BaseEnvironment } from "../environment/base.ts";
import { recorderOf } from "./recorder.ts";

type SyncReport = Record<"pushed" | "pulled" | "conflicts", readonly unknown[]> & { bytes: number };

/** Records a push or a pull, if it moved something. What it moves is known only once it has. */
export function recordSync(environment: BaseEnvironment, { pushed, pulled, conflicts, bytes }: SyncReport): void {
  const recorder = recorderOf(environment);
  if (pushed.length + pulled.length + conflicts.length === 0) return;
  const counts = { pushed: pushed.length, pulled: pulled.length, conflicts: conflicts.length };
  recorder?.orWarn(() => recorder.note("sync", "ok", { counts, bytes, pushed, pulled, conflicts }));
}
