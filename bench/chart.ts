import type { Row } from "./harness.ts";
import { formats } from "./table.ts";

const WIDTH = 900;
const MARGIN = 24;
const HEADING_HEIGHT = 66;
const PANEL_WIDTH = WIDTH / 2 - MARGIN;
const LABEL_WIDTH = 178;
const LONGEST_BAR = 170;
const LINE = 21;
const PANEL_GAP = 16;

// It brings its own background, since a page's theme need not be the one that the browser prefers.
const STYLE = `
text { font: 13px -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.card { fill: #fff; stroke: #d1d9e0 } .note { fill: #59636e } rect.ours { fill: #0969da } rect.peer { fill: #afb8c1 }
.title { font-size: 17px } .title, .name, text.ours { font-weight: 600 } text.ours { fill: #0969da }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .card { fill: #0d1117; stroke: #3d444d } .note { fill: #9198a1 }
  rect.ours, text.ours { fill: #4493f8 } rect.peer { fill: #59636e }
}`;

interface Panel {
  name: string;
  bars: { kind: "ours" | "peer"; label: string; value: number; shown: string }[];
}

/** The charted rows as an SVG: a panel of bars for each name, down one column and then the other. */
export function drawChart(rows: readonly Row[], machine: string): string {
  const panels = toPanels(rows);
  const half = panels.reduce((sum, panel) => sum + heightOf(panel), 0) / 2;
  let [x, y, tallest] = [MARGIN, 0, 0];
  const drawn = panels.map((panel) => {
    if (x === MARGIN && y + heightOf(panel) / 2 > half) [x, y] = [WIDTH - MARGIN - PANEL_WIDTH + PANEL_GAP, 0];
    const group = `<g transform="translate(${x} ${HEADING_HEIGHT + y})">\n${drawPanel(panel)}\n</g>`;
    y += heightOf(panel);
    tallest = Math.max(tallest, y);
    return group;
  });
  const height = HEADING_HEIGHT + tallest + MARGIN / 4;
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}" role="img">
<title>Guesthouse beside its peers</title>
<style>${STYLE}\n</style>
<rect class="card" x="0.5" y="0.5" width="${WIDTH - 1}" height="${height - 1}" rx="8"/>
${text("title", MARGIN, 32, "Guesthouse beside its peers")}
${text("note", MARGIN, 52, `Shorter is better, and each panel has its own scale. ${machine}.`)}
${drawn.join("\n")}
</svg>
`;
}

function toPanels(rows: readonly Row[]): Panel[] {
  const panels = new Map<string, Panel>();
  for (const { name, unit, ours, peer, charted } of rows) {
    if (!charted || !peer) continue;
    const bar = (kind: "ours" | "peer", label: string, value: number) => ({
      kind,
      label,
      value,
      shown: formats[unit](value),
    });
    const panel = panels.get(name) ?? { name, bars: [bar("ours", "Guesthouse", ours)] };
    panel.bars.push(bar("peer", peer.name, peer.value));
    panels.set(name, panel);
  }
  // Panels whose names start with the same word are drawn together.
  const firstWords = [...panels.keys()].map((name) => name.split(" ")[0]);
  const rank = ({ name }: Panel) => firstWords.indexOf(name.split(" ")[0]);
  return [...panels.values()].sort((a, b) => rank(a) - rank(b));
}

function heightOf({ bars }: Panel): number {
  return (bars.length + 1) * LINE + PANEL_GAP;
}

function drawPanel({ name, bars }: Panel): string {
  const largest = Math.max(...bars.map(({ value }) => value));
  const lines = bars.map(({ kind, label, value, shown }, index) => {
    const y = (index + 2) * LINE;
    const width = Math.max(1, Math.round((value / largest) * LONGEST_BAR));
    const bar = `<rect class="${kind}" x="${LABEL_WIDTH}" y="${y - 11}" width="${width}" height="13" rx="2"/>`;
    return text(kind, 0, y, label) + bar + text(kind, LABEL_WIDTH + width + 6, y, shown);
  });
  return [text("name", 0, LINE, name.charAt(0).toUpperCase() + name.slice(1)), ...lines].join("\n");
}

function text(style: string, x: number, y: number, content: string): string {
  return `<text class="${style}" x="${x}" y="${y}">${content.replaceAll("&", "&amp;").replaceAll("<", "&lt;")}</text>`;
}
