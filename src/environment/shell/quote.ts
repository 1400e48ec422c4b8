/** Makes `text` one word for a POSIX shell, whatever it holds. */
export function quote(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** Makes shell text that runs exactly this argument list. */
export function quoteAll(argv: readonly string[]): string {
  return argv.map(quote).join(" ");
}
