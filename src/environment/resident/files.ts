import { z } from "zod";
import { type DriverFiles, fileInfoSchema } from "../driver.ts";
import { Listing } from "../listing.ts";
import { validate } from "../validate.ts";
import type { Connection } from "./connection.ts";
import { decodeMessage } from "./frames.ts";

const batchSchema = fileInfoSchema.array();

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
      const listing = new Listing(path);
      const onData = (batch: Buffer) => {
        listing.count(batch);
        const { value } = decodeMessage(batch);
        for (const entry of validate(batchSchema, value, "listing from the sandbox", "protocol_error"))
          listing.add(entry);
      };
      await connection.open("resident.files:list_folder", { path }, { onData }).result(z.null());
      return listing.entries;
    },

    async stat(path) {
      return (await connection.open("resident.files:describe", { path }).result(fileInfoSchema)).value;
    },

    async remove(path, recursive) {
      await connection.open("resident.files:remove", { path, recursive }).result(z.null());
    },
  };
}
