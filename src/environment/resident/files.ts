import { z } from "zod";
import { type DriverFiles, type FileInfo, fileInfoSchema } from "../driver.ts";
import { GuesthouseError } from "../errors.ts";
import { validate } from "../validate.ts";
import type { Connection } from "./connection.ts";
import { decodeMessage } from "./frames.ts";

export const MAX_ENTRIES = 1_000_000;

export function residentFiles(connection: Connection): DriverFiles {
  return {
    async read(path, { offset, length }, onData) {
      const params = { path, offset, length: Number.isFinite(length) ? length : null };
      await connection.open("resident.files:read", params, { onData: (chunk) => onData(chunk) }).result(z.null());
    },

    async write(path, input, mode) {
      await connection.open("resident.files:write", { path, mode: mode ?? null }, { input }).result(z.null());
    },

    async list(path) {
      const entries: FileInfo[] = [];
      const onData = (batch: Buffer) => {
        const { value } = decodeMessage(batch);
        entries.push(...validate(fileInfoSchema.array(), value, "listing from the sandbox", "protocol_error"));
        if (entries.length <= MAX_ENTRIES) return;
        throw new GuesthouseError("limit_exceeded", `${path} holds over ${MAX_ENTRIES} entries. Search it with find.`);
      };
      await connection.open("resident.files:list_folder", { path }, { onData }).result(z.null());
      return entries;
    },

    async stat(path) {
      return (await connection.open("resident.files:describe", { path }).result(fileInfoSchema)).value;
    },

    async remove(path, recursive) {
      await connection.open("resident.files:remove", { path, recursive }).result(z.null());
    },
  };
}
