import type { CommonOptions } from "./options.ts";

const INHERITED = /^(PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|TMPDIR|LANG|LANGUAGE|LC_[A-Z]+)$/;

/** The few variables of the host that a process on the same machine gets unasked. */
export function inheritedVariables(): Record<string, string> {
  return pickFromHost(Object.keys(process.env).filter((name) => INHERITED.test(name)));
}

/** The variables that the user passed by name or by value. */
export function passedVariables({ env, envPassthrough }: CommonOptions): Record<string, string> {
  return { ...pickFromHost(envPassthrough), ...env };
}

function pickFromHost(names: readonly string[]): Record<string, string> {
  return Object.fromEntries(
    names.flatMap((name) => {
      const value = process.env[name];
      return value === undefined ? [] : [[name, value]];
    }),
  );
}
