import { z } from "zod";
import { BoundedBytes } from "../../environment/bounded-bytes.ts";
import { GuesthouseError } from "../../environment/errors.ts";
import { ask } from "../../environment/resident/ask.ts";
import type { Connection } from "../../environment/resident/connection.ts";
import { formatSize } from "../../environment/units.ts";
import type { CopyFiles, CopyFolders } from "./copy.ts";

/** Folders of the resident's. python/guest/folders.py is the other half. */
export function residentFolders(connection: Connection): CopyFolders {
  async function pathFrom(operation: string, params: object): Promise<string> {
    return (await ask(connection, `guest.folders:${operation}`, params, z.string().startsWith("/"))).value;
  }

  return {
    reserve: (name) => pathFrom("reserve", { name }),
    locate: (path) => pathFrom("locate", { path }),
    async remove(path) {
      // A resident that has gone took its folders along.
      if (!connection.closed) await ask(connection, "guest.folders:remove", { path }, z.null());
    },
    files: (root) => sandboxFiles(connection, root),
  };
}

function sandboxFiles(connection: Connection, root: string): CopyFiles {
  async function fetch(operation: string, path: string, maxBytes: number, advice: string): Promise<Buffer> {
    const refusal = () =>
      new GuesthouseError("EFBIG", `${path} is too large for a reply of ${formatSize(maxBytes)}. ${advice}`);
    const bytes = new BoundedBytes(maxBytes, refusal);
    const onData = (chunk: Buffer) => bytes.add(chunk);
    await ask(connection, `guest.folders:${operation}`, { root, path }, z.null(), { onData });
    return bytes.take();
  }

  return {
    read: (path, maxBytes) => fetch("read", path, maxBytes, "Use open()."),
    async write(path, body) {
      await ask(connection, "guest.folders:write", { root, path }, z.null(), { body });
    },
    async list(path, maxBytes) {
      const names = await fetch("list_files", path, maxBytes, "Use os.walk().");
      return names.toString().split("\0").slice(0, -1).sort();
    },
  };
}
