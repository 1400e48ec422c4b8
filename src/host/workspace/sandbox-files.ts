import { z } from "zod";
import { GuesthouseError } from "../../environment/errors.ts";
import type { Connection } from "../../environment/resident/connection.ts";
import { formatSize } from "../../environment/units.ts";
import type { WorkspaceCopy } from "./copy.ts";

/** The files under `root` in the sandbox. python/guest/folders.py is the other half. */
export function sandboxFiles(connection: Connection, root: string): Pick<WorkspaceCopy, "read" | "write" | "list"> {
  async function fetch(operation: string, path: string, maxBytes: number, advice: string): Promise<Buffer> {
    const chunks: Buffer[] = [];
    let size = 0;
    const onData = (chunk: Buffer) => {
      size += chunk.length;
      if (size > maxBytes) {
        throw new GuesthouseError("EFBIG", `${path} is too large for a reply of ${formatSize(maxBytes)}. ${advice}`);
      }
      chunks.push(chunk);
    };
    await connection.open(`guest.folders:${operation}`, { root, path }, { onData }).result(z.null());
    return Buffer.concat(chunks);
  }

  return {
    read: (path, maxBytes) => fetch("read", path, maxBytes, "Use open()."),
    async write(path, body) {
      await connection.open("guest.folders:write", { root, path }, { body }).result(z.null());
    },
    async list(path, maxBytes) {
      const names = await fetch("list_files", path, maxBytes, "Use os.walk().");
      return names.toString().split("\0").slice(0, -1).sort();
    },
  };
}
