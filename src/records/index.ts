export type { Kind as RecordKind, RecordedEvent, RecordedItem, Reference as RecordReference } from "./event.ts";
export type { RecordsOptions } from "./options.ts";
export { type RecordFilter, RecordReader } from "./reader.ts";
