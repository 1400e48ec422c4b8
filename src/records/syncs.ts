import type { BaseEnvironment } from "../environment/base.ts";
import { recorderOf } from "./recorder.ts";

type SyncReport = Record<"pushed" | "pulled", readonly unknown[]> & {
  conflicts: readonly { savedAs: string | null }[];
  bytes: number;
};

/** Records a push or a pull, if it moved something. What it moves is known only once it has. */
export function recordSync(environment: BaseEnvironment, { pushed, pulled, conflicts, bytes }: SyncReport): void {
  const recorder = recorderOf(environment);
  if (pushed.length + pulled.length === 0 && !conflicts.some(({ savedAs }) => savedAs)) return;
  const counts = { pushed: pushed.length, pulled: pulled.length, conflicts: conflicts.length };
  recorder?.orWarn(() => recorder.note("sync", "ok", { counts, bytes, pushed, pulled, conflicts }));
}
