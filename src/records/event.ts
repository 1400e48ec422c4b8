/** Of the database, and of each exported line. */
export const FORMAT_VERSION = 1;

export const KINDS = [
  "command",
  "process",
  "file",
  "run",
  "call",
  "export",
  "decision",
  "approval",
  "sync",
  "connection",
] as const;

export type Kind = (typeof KINDS)[number];

/** JSON values by name. */
export type Data = Record<string, unknown>;

/** Stands for a field that is too large to lie in its event. */
export interface Reference {
  digest: string;
  /** The size of the value as JSON. */
  bytes: number;
}

/** What all the events of one item share. */
export interface Subject {
  kind: Kind;
  /** The id of the Run that this belongs to. */
  parent: number | null;
  session: string | null;
}

/** One entry of the log. It never changes. An effect has two, `started` and `finished`; all else has one, `noted`. */
export interface RecordedEvent extends Subject {
  version: typeof FORMAT_VERSION;
  /** The order of all events, across processes. */
  seq: number;
  time: string;
  /** The `seq` of the item's first event. */
  item: number;
  phase: "started" | "finished" | "noted";
  /** On a `started` event: null if it has finished, and otherwise `running` or `ambiguous`. */
  status: string | null;
  data: Data;
  references: Record<string, Reference>;
}

/** One thing that happened: its events, put together. */
export interface RecordedItem extends Subject {
  id: number;
  status: string;
  startedAt: string;
  finishedAt: string | null;
  data: Data;
  references: Record<string, Reference>;
}
