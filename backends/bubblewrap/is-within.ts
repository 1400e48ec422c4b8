import { join } from "node:path";

/** Whether an absolute path is `folder`, or lies beneath it. */
export function isWithin(path: string, folder: string): boolean {
  return join(path, "/").startsWith(join(folder, "/"));
}
