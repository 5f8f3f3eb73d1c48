// Reads Avro schemas, to name their types and to suggest a record.

/** @typedef {{name: string, type: Type, doc?: string, default?: unknown}} Field */
/** @typedef {{type: Type, name?: string, logicalType?: string, fields?: Field[], symbols?: string[], items?: Type, values?: Type, size?: number}} Complex */
/** @typedef {string | Complex | (string | Complex)[]} Type */

/** @param {Type} type @returns {string} */
export function typeName(type) {
  if (typeof type === "string") return type;
  if (Array.isArray(type)) return type.map(typeName).join(" | ");
  const inner = type.items ?? type.values;
  if (inner) return `${type.type}<${typeName(inner)}>`;
  return type.logicalType ?? (type.name ? `${type.type} ${type.name}` : typeName(type.type));
}

/** @type {Record<string, unknown>} */
const PLAIN = { boolean: true, int: 1, long: 1, float: 1.5, double: 1.5, string: "text", bytes: "" };

/** @param {string} logicalType */
function logicalExample(logicalType) {
  const now = new Date().toISOString();
  if (logicalType === "uuid") return "00000000-0000-4000-8000-000000000000";
  if (logicalType === "decimal") return 0;
  if (logicalType === "date") return now.slice(0, 10);
  if (logicalType.startsWith("time-")) return now.slice(11, 19);
  if (logicalType.includes("timestamp-")) return logicalType.startsWith("local-") ? now.slice(0, 19) : now;
  return undefined;
}

/**
 * Returns a value to start from. It leaves out fields that have a default, and has null where a
 * type is used by its name.
 * @param {Type} type
 * @returns {unknown}
 */
export function example(type) {
  if (typeof type === "string") return Object.hasOwn(PLAIN, type) ? PLAIN[type] : null;
  if (Array.isArray(type)) return example(type.find((branch) => branch !== "null") ?? "null");
  const logical = logicalExample(String(type.logicalType));
  if (logical !== undefined) return logical;
  if (type.fields) return Object.fromEntries(type.fields.filter((f) => !("default" in f)).map((f) => [f.name, example(f.type)]));
  if (type.symbols) return type.symbols[0];
  if (type.items) return [];
  if (type.values) return {};
  return type.size ? btoa("\0".repeat(type.size)) : example(type.type);
}
