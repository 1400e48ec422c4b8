import type { Terminal } from "./terminal.ts";

/** As with `docker run` and `timeout`, this code tells a failure of ours from one of the user's command. */
export const FAILED_TO_RUN = 125;

export interface CommonFlags {
  config?: string;
  env?: string;
}

export interface Invocation<Options = object> {
  args: string[];
  options: Options & CommonFlags;
  terminal: Terminal;
}

/** Resolves to the exit code. */
export type Subcommand<Options> = (invocation: Invocation<Options>) => Promise<number>;
