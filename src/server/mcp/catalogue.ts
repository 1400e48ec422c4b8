import type { CallToolResult, Tool, ToolAnnotations } from "@modelcontextprotocol/sdk/types.js";
import type { Changes, ToolDescription, ToolResult } from "../../tools/index.ts";

const HINTS: Record<Changes, ToolAnnotations> = {
  nothing: { readOnlyHint: true, openWorldHint: false },
  one_file: { readOnlyHint: false, destructiveHint: true, openWorldHint: false },
  one_process: { readOnlyHint: false, destructiveHint: true, openWorldHint: false },
  // A program may call capabilities, and a command may have a network.
  work_folder: { readOnlyHint: false, destructiveHint: true, openWorldHint: true },
  anything: { readOnlyHint: false, destructiveHint: true, openWorldHint: true },
};

export function toMcpTool({ changes, ...tool }: ToolDescription): Tool {
  return { ...tool, annotations: { title: tool.title, ...HINTS[changes] } } as Tool;
}

/** An error's fields go in `_meta`, since clients hold any `structuredContent` to the tool's output schema. */
export function toMcpResult(result: ToolResult): CallToolResult {
  const content = [{ type: "text" as const, text: result.text }];
  if (result.ok) return { content, structuredContent: result.data };
  return { content, isError: true, _meta: { "guesthouse/error": result.error } };
}
