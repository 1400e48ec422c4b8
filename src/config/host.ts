import { existsSync, realpathSync } from "node:fs";
import type { z } from "zod";
import { hostPath, isWithin } from "../environment/paths.ts";
import { guestOptionsSchema } from "../host/options.ts";
import { namesCredential } from "../host/sources/credentials.ts";
import { type CapabilitySources, sourcesSchema } from "../host/sources/options.ts";
import type { Field } from "./field.ts";
import { unlessOnPath } from "./host-paths.ts";
import type { Admit } from "./trust.ts";
import { readValue } from "./values.ts";

export type GuestOptions = z.input<typeof guestOptionsSchema>;

/** Reads the `guest:` section. */
export async function readGuest(section: Field, admit: Admit): Promise<GuestOptions> {
  const { folder } = section.source;
  const guest = readValue(guestOptionsSchema, section);
  const { workspace } = guest;
  if (workspace?.path !== undefined) workspace.path = hostPath(workspace.path, folder);
  const widening = {
    profile: guest.profile === "trusted",
    promote: guest.promote,
    subprocess: guest.subprocess,
    readable: guest.readable?.length,
    // The template imports these before any confinement.
    preload: guest.preload?.length,
    // On `local`, a remote folder is any folder of the host's.
    workspace: workspace !== undefined && (workspace.path === undefined || leadsOutOf(folder, workspace.path)),
  };
  const fields = Object.entries(widening).flatMap(([key, widens]) => (widens ? section.find([key]) : []));
  await admit(fields, "widens what a Guest may reach");
  return guest;
}

/** A repository can bring a link along with its config. */
function leadsOutOf(folder: string, path: string): boolean {
  return existsSync(path) ? !isWithin(realpathSync(path), realpathSync(folder)) : !isWithin(path, folder);
}

/** Reads the `capabilities:` section. */
export async function readCapabilities(section: Field, admit: Admit): Promise<CapabilitySources> {
  const { folder, variables = {} } = section.source;
  const sources = readValue(sourcesSchema, section);
  const programs: Field[] = [];
  const senders: Field[] = [];
  for (const kind of ["http", "mcp"] as const) {
    for (const [name, source] of Object.entries(sources[kind] ?? {})) {
      const field = section.find([kind, name]);
      const names = field.references();
      // A credential may also be part of an address or an argument.
      const secrets = names.filter(namesCredential).flatMap((variable) => variables[variable] ?? []);
      if (secrets.length > 0) source.secrets = [...(source.secrets ?? []), ...secrets];
      if (source.url === undefined) programs.push(field);
      else if (names.length > 0) senders.push(field);
    }
  }
  for (const server of Object.values(sources.mcp ?? {})) {
    if (server.command === undefined) continue;
    server.command = unlessOnPath(server.command, folder);
    server.cwd = hostPath(server.cwd ?? ".", folder);
  }
  const why = programs.length > 0 ? "starts a program on this machine" : "sends your variables to a server";
  await admit([...programs, ...senders], why);
  return sources;
}
