import { type JSONSchema7, jsonSchema, type Tool, tool } from "ai";
import type { ToolName, ToolTypes } from "./tools/catalogue.ts";
import type { ToolResult } from "./tools/result.ts";
import type { Toolbox, ToolCallOptions } from "./tools/toolbox.ts";

export type AiTools = { [Name in ToolName]: Tool<ToolTypes[Name]["input"], ToolResult<Name>> };

/** The toolbox's tools as a tool set for the AI SDK. The program gets each whole result, and the model gets its text. */
export function aiTools(toolbox: Toolbox, options: Omit<ToolCallOptions, "signal"> = {}): AiTools {
  const entries = toolbox.tools.map(({ name, title, description, inputSchema }) => [
    name,
    tool({
      title,
      description,
      // The toolbox checks the arguments, so that a model gets the same answer here as on every other surface.
      inputSchema: jsonSchema<unknown>(inputSchema as JSONSchema7),
      execute: (input, { abortSignal }) => toolbox.call(name, input, { ...options, signal: abortSignal }),
      toModelOutput: ({ output }) => ({ type: output.ok ? "text" : "error-text", value: output.text }),
    }),
  ]);
  return Object.fromEntries(entries);
}
