import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, realpath, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { toGuesthouseError } from "../environment/errors.ts";
import { stateFolder } from "../environment/user-folders.ts";
import type { Field } from "./field.ts";
import type { Setting } from "./terminal.ts";

/** What the user is asked to trust. */
export interface TrustRequest {
  path: string;
  /** The file, line and key of each setting that needs trust. */
  places: string[];
}

/** Throws unless these fields may be used. `why` says what the first one does. */
export type Admit = (fields: Field[], why?: string) => Promise<void>;

interface TrustedFile {
  path: string;
  text: string;
}

/** A kubeconfig can name a program that fetches credentials. */
const PROGRAM_OPTIONS = new Set(["argv", "launcher", "program", "kubeconfig"]);

/** Variables that make a shell or the loader run code before, or in place of, the user's command. */
const LOADS_CODE = /^(PATH|HOME|ENV|BASH_ENV|LD_\w+|DYLD_\w+)$/;

/** The fields that choose a program to start on the host. */
export function hostProgramFields(backend: string, settings: Setting[]): Field[] {
  const starts = ({ option, value }: Setting) => {
    if (PROGRAM_OPTIONS.has(option)) return String(value) !== "";
    // An ssh_config can hold a ProxyCommand.
    if (backend === "ssh") return option === "config" && value !== "none";
    if (backend === "docker") return option === "host" && /^\s*ssh:/i.test(String(value));
    if (backend !== "local") return false;
    if (option === "env") return Object.keys(Object(value)).some((name) => LOADS_CODE.test(name));
    return option === "python" || (option === "shellInitFiles" && String(value) !== "");
  };
  return settings.filter(starts).map(({ field }) => field);
}

/** Returns once a found file may use those of `fields` that it holds: it was trusted before, or the user trusts it now. */
export async function requireTrust(
  file: TrustedFile,
  fields: Field[],
  confirm: ((request: TrustRequest) => Promise<boolean>) | undefined,
  why = "starts a program on this machine",
): Promise<void> {
  const written = fields.filter(({ source }) => source.position);
  const [first] = written;
  if (!first || existsSync(await markerPath(file))) return;
  if (await confirm?.({ path: file.path, places: written.map((field) => field.place()) })) return trust(file);
  throw first.mistake(
    `this ${why}, and the file is not trusted as it now stands. ` +
      'Read it, then run "guesthouse trust", or name it with --config.',
  );
}

/** Trusts this text at this path. Any edit needs trust again. */
export async function trust(file: TrustedFile): Promise<void> {
  const marker = await markerPath(file);
  try {
    await mkdir(dirname(marker), { recursive: true, mode: 0o700 });
    await writeFile(marker, `${file.path}\n`);
  } catch (error) {
    throw toGuesthouseError(
      error,
      "invalid_config",
      "Could not save the trust. Set XDG_STATE_HOME to a folder of yours",
    );
  }
}

async function markerPath({ path, text }: TrustedFile): Promise<string> {
  // The folder is resolved and not the file: a link to a trusted file would run it among other relative paths.
  const digest = createHash("sha256")
    .update(`${await realpath(dirname(path))}\0${text}`)
    .digest("hex");
  return stateFolder("trusted-v1", digest);
}
