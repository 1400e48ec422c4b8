// Sets up an SDK as `node --import` would. Its batch is sent only when it is flushed.
import { writeFileSync } from "node:fs";
import { context, propagation, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import { BatchSpanProcessor, TracerProvider } from "@opentelemetry/sdk-trace";

const exporter = {
  export(spans, done) {
    const plain = spans.map((span) => ({
      name: span.name,
      ...span.spanContext(),
      parent: span.parentSpanContext?.spanId,
    }));
    writeFileSync("spans.json", JSON.stringify(plain));
    done({ code: 0 });
  },
};

const batches = new BatchSpanProcessor({ exporter, scheduledDelayMillis: 3_600_000 });
context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
propagation.setGlobalPropagator(new W3CTraceContextPropagator());
trace.setGlobalTracerProvider(new TracerProvider({ spanProcessors: [batches] }));
