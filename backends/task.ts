import { taskName } from "../src/environment/digest.ts";
import type { CommonOptions } from "../src/environment/options.ts";

/** The task of a persistent sandbox whose options name none. */
export const DEFAULT_TASK = "default";

/** Such as `the task "build"`, for a message. */
export function describeTask(taskId = DEFAULT_TASK): string {
  return `the task ${JSON.stringify(taskId)}`;
}

/** The work folder on a lasting machine: a persistent task's own, or else one environment's. */
export function workFolderInHome(environmentId: string, { persistent, taskId = DEFAULT_TASK }: CommonOptions): string {
  return `~/.guesthouse-${persistent ? `task-${taskName(taskId)}` : environmentId}`;
}
