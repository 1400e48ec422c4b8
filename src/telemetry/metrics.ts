import type { Attributes, Meter } from "@opentelemetry/api";

/** In seconds. The default buckets are meant for milliseconds. */
const BUCKETS = [0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 30, 60, 300];

const known = new WeakMap<Meter, ReturnType<typeof createInstruments>>();

export function count(meter: Meter, labels: Attributes, durationMs: number, bytes: number | undefined): void {
  const instruments = known.get(meter) ?? createInstruments(meter);
  known.set(meter, instruments);
  instruments.operations.add(1, labels);
  instruments.duration.record(durationMs / 1000, labels);
  if (bytes !== undefined) instruments.bytes.add(bytes, labels);
}

function createInstruments(meter: Meter) {
  return {
    operations: meter.createCounter("guesthouse.operations", {
      unit: "{operation}",
      description: "Operations that have ended",
    }),
    duration: meter.createHistogram("guesthouse.operation.duration", {
      unit: "s",
      description: "How long operations took",
      advice: { explicitBucketBoundaries: BUCKETS },
    }),
    bytes: meter.createCounter("guesthouse.bytes", {
      unit: "By",
      description: "What commands and Runs printed, and what syncs moved",
    }),
  };
}
