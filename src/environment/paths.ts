import { posix } from "node:path";

/**
 * Makes a sandbox path absolute. It leaves `..` alone, since only the sandbox knows where a link leads.
 */
export function resolvePath(path: string, { cwd, home }: { cwd: string; home: string }): string {
  if (posix.isAbsolute(path)) return path;
  const [base, rest] = path === "~" || path.startsWith("~/") ? [home, path.slice(2)] : [cwd, path];
  return rest === "" || rest === "." ? base : `${base.replace(/\/$/, "")}/${rest.replace(/^\.\//, "")}`;
}
