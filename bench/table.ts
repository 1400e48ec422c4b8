import type { Row, Unit } from "./harness.ts";

export type Outcome = Row | { name: string; skipped: string } | { name: string; failed: string };

const HEADINGS = ["Measure", "Guesthouse", "Peer", "Ratio", "Target", "Met"];

const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

export const formats: Record<Unit, (value: number) => string> = {
  ms: (value) => (value < 1000 ? `${digits(value)} ms` : `${digits(value / 1000)} s`),
  bytes: (value) => (value < 1e6 ? `${digits(value / 1e3)} kB` : `${digits(value / 1e6)} MB`),
  count: (value) => value.toLocaleString("en"),
};

/** Whether the outcome is a failure or a missed target. A skip is neither. */
export function fallsShort(outcome: Outcome): boolean {
  return "failed" in outcome || ("ours" in outcome && judge(outcome)?.met === false);
}

/** A Markdown table that also reads well in a terminal. */
export function formatTable(outcomes: readonly Outcome[]): string {
  const body = outcomes.map(cells);
  const widths = HEADINGS.map((heading, column) =>
    Math.max(heading.length, ...body.map((line) => line[column]?.length ?? 0)),
  );
  return [HEADINGS, widths.map((width) => "-".repeat(width)), ...body]
    .map((line) => `| ${widths.map((width, column) => (line[column] ?? "").padEnd(width)).join(" | ")} |`)
    .join("\n");
}

function cells(outcome: Outcome): string[] {
  if ("skipped" in outcome) return [outcome.name, "", outcome.skipped, "", "", "skipped"];
  if ("failed" in outcome) return [outcome.name, "", outcome.failed, "", "", "FAILED"];
  const { name, unit, ours, peer } = outcome;
  const verdict = judge(outcome);
  return [
    name,
    formats[unit](ours),
    peer ? `${formats[unit](peer.value)}, ${peer.name}` : "",
    ratio(outcome),
    verdict?.target ?? "",
    verdict ? (verdict.met ? "yes" : "NO") : "",
  ];
}

function ratio({ unit, ours, peer, target }: Row): string {
  if (!peer?.value) return "";
  const isFaster = target ? "timesFaster" in target : unit === "ms" && ours < peer.value;
  return isFaster ? `${digits(peer.value / ours)}x faster` : `${digits(ours / peer.value)}x`;
}

function judge({ unit, ours, peer, target }: Row): { target: string; met: boolean } | undefined {
  if (!target) return undefined;
  if ("atMost" in target) return { target: `<= ${formats[unit](target.atMost)}`, met: ours <= target.atMost };
  const share = ours / (peer?.value ?? Number.NaN);
  if ("timesFaster" in target)
    return { target: `>= ${target.timesFaster}x faster`, met: 1 / share >= target.timesFaster };
  return { target: `<= ${target.timesPeerAtMost}x`, met: share <= target.timesPeerAtMost };
}
