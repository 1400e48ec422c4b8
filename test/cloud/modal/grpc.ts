import { type CallContext, type CompatServiceDefinition, createServer, ServerError, Status } from "nice-grpc";
import { type Kind, Refusal, type Traffic } from "../support/traffic.ts";
import { loadContract } from "./contract.ts";

const CODES: Record<number, Status> = {
  400: Status.INVALID_ARGUMENT,
  401: Status.UNAUTHENTICATED,
  403: Status.PERMISSION_DENIED,
  404: Status.NOT_FOUND,
  409: Status.ALREADY_EXISTS,
  412: Status.FAILED_PRECONDITION,
  429: Status.RESOURCE_EXHAUSTED,
  500: Status.INTERNAL,
  507: Status.RESOURCE_EXHAUSTED,
};

/** Calls by their names in the SDK. One that streams returns an async iterable. */
export type Service = Record<string, [Kind, (request: never, context: CallContext) => unknown]>;

/** Serves Modal's two services on one cleartext loopback port, through `Traffic` and the SDK's own codecs. */
export async function serve(traffic: Traffic, control: Service, router: Service) {
  const contract = loadContract();
  const server = createServer({ "grpc.max_receive_message_length": 100 * 2 ** 20 });

  const toStatus = (error: unknown, kind: Kind, { trailer, signal }: CallContext) => {
    if (!(error instanceof Refusal)) {
      if (!signal.aborted) console.error("The stand-in itself failed:", error);
      return error;
    }
    const code = CODES[error.status] ?? Status.UNAVAILABLE;
    // The SDK resumes a stream of writes only if it is told how long to wait. A 507 is a rate limit that does not tell.
    const retryAfterSecs = error.retryAfter ?? (error.status === 429 && kind === "write" ? 0.1 : undefined);
    if (retryAfterSecs !== undefined) {
      const value = contract.RPCRetryPolicy.encode({ retryAfterSecs }).finish();
      const details = [{ typeUrl: "type.modal.com/modal.client.RPCRetryPolicy", value }];
      trailer.set("grpc-status-details-bin", contract.RPCStatus.encode({ code, message: "", details }).finish());
    }
    return new ServerError(code, error.message);
  };

  const add = (definition: { methods: Record<string, { responseStream: boolean }> }, service: Service) => {
    const methods: Record<string, unknown> = {};
    const handlers: Record<string, unknown> = {};
    for (const [name, [kind, handler]] of Object.entries(service)) {
      const unary = (request: never, context: CallContext) =>
        traffic
          .serve(kind, () => handler(request, context))
          .catch((error) => Promise.reject(toStatus(error, kind, context)));
      async function* stream(request: never, context: CallContext) {
        const items = await unary(request, context);
        try {
          yield* items as AsyncIterable<unknown>;
        } catch (error) {
          throw toStatus(error, kind, context);
        }
      }
      methods[name] = definition.methods[name];
      handlers[name] = definition.methods[name]?.responseStream ? stream : unary;
    }
    server.add({ ...definition, methods } as CompatServiceDefinition, handlers as never);
  };

  add(contract.ModalClientDefinition, control);
  add(contract.TaskCommandRouterDefinition, router);
  return { port: await server.listen("127.0.0.1:0"), close: () => server.forceShutdown() };
}
