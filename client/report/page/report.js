// The report's data, and what every panel shares. Users' text enters the page only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const html = (tag, attributes = {}, ...children) =>
    fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) => fill(
    document.createElementNS(document.querySelector("svg").namespaceURI, tag), attributes,
    children);

// For lists that are too long to be a call's arguments.
function replaceAll(parent, children) {
  const fragment = document.createDocumentFragment();
  for (const child of children) fragment.append(child);
  parent.replaceChildren(fragment);
}

const greatest = (numbers, least = 0) => numbers.reduce((a, b) => Math.max(a, b), least);
const isNumeric = (column) => column.type === "integer" || column.type === "real";
const grouped = new Intl.NumberFormat("en-US");

function label(cell) {
  if (typeof cell !== "number") return String(cell ?? "");
  if (!Number.isFinite(cell)) return cell > 0 ? "\u221e" : "-\u221e";
  if (Number.isInteger(cell) && Math.abs(cell) < 1e15)
    return Math.abs(cell) < 1e4 ? String(cell) : grouped.format(cell);
  const rounded = Number(cell.toPrecision(4));
  return Math.abs(rounded) >= 1e6 ? rounded.toExponential() : String(rounded);
}

// As in "4.09 G", or with a unit "9.63 MB".
function brief(number, unit = "") {
  let power = 0;
  while (power < 4 && Math.abs(number) >= 999.5 * 1000 ** power) power++;
  const digits = Number((number / 1000 ** power).toPrecision(3));
  return `${digits} ${["", "k", "M", "G", "T"][power]}${unit}`.trim();
}

// Names differ at their ends.
const shortened = (text, length) => text.length > length ? "\u2026" + text.slice(1 - length) : text;

class Report {
  constructor(columns) {
    this.columns = columns;
    this.listeners = [];
    this.outputs = this.rowsBy("values", "node");
  }

  table(name) {
    return this.columns.filter((column) => column.table === name);
  }

  cells(table, name) {
    return this.table(table).find((column) => column.name === name)?.cells ?? [];
  }

  // An array, by key, of the rows that have it.
  rowsBy(table, key) {
    const rows = [];
    this.cells(table, key).forEach((cell, row) => cell !== null && (rows[cell] ??= []).push(row));
    return rows;
  }

  // Tells every panel, which may be the one that the user chose in.
  select(node, source) {
    for (const listener of this.listeners) listener(node ?? null, source);
  }
}
