#include "formats/blob/sizes.h"

#include "core/limits.h"
#include "formats/blob/slots.h"
#include "formats/common/flat_table.h"
#include "formats/common/flat_writer.h"

namespace ingot::formats::blob {
namespace {

std::string read_name(const FlatTable& table, int field) {
  return std::string(table.text(field).substr(0, limits::kSizeNameBytes));
}

ops::SizeExpression read_expression(const FlatTable& table, const std::vector<ops::Symbol>& symbols) {
  const std::vector<FlatTable> terms = table.tables(slot::expression::Terms);
  if (terms.size() > limits::kSizeTerms)
    fail_unsupported("an expression has {} terms; the limit is {}", terms.size(), limits::kSizeTerms);
  ops::SizeExpression expression;
  int height = 0;
  for (const FlatTable& stored : terms) {
    const ops::SizeTerm term{stored.get<ops::SizeTerm::Kind>(slot::term::Kind),
                             stored.get<std::int32_t>(slot::term::Symbol),
                             stored.get<double>(slot::term::Number)};
    if (term.kind > ops::SizeTerm::Kind::Round)
      fail_unsupported("an expression has an operation that this Ingot does not know; upgrade Ingot");
    if (term.kind == ops::SizeTerm::Kind::Symbol) checked_at(symbols, term.symbol, "symbol");
    if (height < term.operand_count()) fail("an operation lacks an operand: the file is damaged");
    height += 1 - term.operand_count();
    expression.push_back(term);
  }
  if (height != 1) fail("an expression gives {} values: the file is damaged", height);
  return expression;
}

std::vector<ops::SizeExpression> read_expressions(const FlatTable& table, int field,
                                                  const std::vector<ops::Symbol>& symbols) {
  std::vector<ops::SizeExpression> expressions;
  for (const FlatTable& item : table.tables(field)) expressions.push_back(read_expression(item, symbols));
  return expressions;
}

ops::Symbol read_symbol(const FlatTable& table) {
  namespace field = slot::symbol;
  return {read_name(table, field::Name),         table.get<int64_t>(field::Min),
          table.get<int64_t>(field::Max),        table.get<std::int32_t>(field::Input),
          table.get<std::int32_t>(field::Dim),   table.get<std::int32_t>(field::Scale),
          table.get<std::int32_t>(field::Offset)};
}

void check_sizes_fit(const ops::DeclaredSizes& sizes, const ops::Function& function) {
  if (sizes.inputs.size() != function.inputs.size()) {
    fail("they describe {} inputs, but there are {}: the file is damaged", sizes.inputs.size(),
         function.inputs.size());
  }
  for (std::size_t i = 0; i < sizes.inputs.size(); ++i) {
    const ops::Variable& input = function.variables[function.inputs[i].index];
    const std::size_t count = sizes.inputs[i].dims.size();
    const std::size_t most = input.kind == ops::Variable::Kind::Int ? 1 : 0;
    if (input.kind == ops::Variable::Kind::Tensor ? count != input.type.shape.size() : count > most)
      fail("they give input {} the wrong number of dims: the file is damaged", i);
  }
  for (const ops::Symbol& symbol : sizes.symbols) {
    checked_at(checked_at(sizes.inputs, symbol.input, "input").dims, symbol.dim, "dim");
    if (symbol.scale < 1 || symbol.min > symbol.max)
      fail("the symbol {} can have no value: the file is damaged", symbol.name);
  }
}

FlatWriter::Object write_expressions(FlatWriter& writer,
                                     const std::vector<ops::SizeExpression>& expressions) {
  std::vector<FlatWriter::Object> tables;
  for (const ops::SizeExpression& expression : expressions) {
    std::vector<FlatWriter::Object> terms;
    for (const ops::SizeTerm& term : expression) {
      terms.push_back(writer.table({{slot::term::Kind, term.kind},
                                    {slot::term::Symbol, term.symbol},
                                    {slot::term::Number, term.number}}));
    }
    tables.push_back(writer.table({{slot::expression::Terms, writer.tables(terms)}}));
  }
  return writer.tables(tables);
}

FlatWriter::Object write_symbol(FlatWriter& writer, const ops::Symbol& symbol) {
  namespace field = slot::symbol;
  return writer.table({{field::Name, writer.text(symbol.name)},
                       {field::Min, symbol.min},
                       {field::Max, symbol.max},
                       {field::Input, symbol.input},
                       {field::Dim, symbol.dim},
                       {field::Scale, symbol.scale},
                       {field::Offset, symbol.offset}});
}

}  // namespace

ops::DeclaredSizes read_sizes(Bytes record, const ops::Function& function) {
  return in_context("the declared sizes", [&] {
    if (!has_magic(record, 4, kSizesIdentifier)) fail("their identifier is missing: the file is damaged");
    const FlatTable root = FlatTable::root(record).metered();
    ops::DeclaredSizes sizes;
    for (const FlatTable& table : root.tables(slot::sizes::Symbols))
      sizes.symbols.push_back(read_symbol(table));
    for (const FlatTable& table : root.tables(slot::sizes::Inputs)) {
      sizes.inputs.push_back(
          {read_name(table, slot::input::Name), read_expressions(table, slot::input::Dims, sizes.symbols)});
    }
    sizes.guards = read_expressions(root, slot::sizes::Guards, sizes.symbols);
    check_sizes_fit(sizes, function);
    return sizes;
  });
}

std::vector<std::byte> write_sizes(const ops::DeclaredSizes& sizes) {
  FlatWriter writer;
  std::vector<FlatWriter::Object> symbols;
  symbols.reserve(sizes.symbols.size());
  for (const ops::Symbol& symbol : sizes.symbols) symbols.push_back(write_symbol(writer, symbol));
  std::vector<FlatWriter::Object> inputs;
  inputs.reserve(sizes.inputs.size());
  for (const ops::InputSizes& input : sizes.inputs) {
    inputs.push_back(writer.table({{slot::input::Name, writer.text(input.name)},
                                   {slot::input::Dims, write_expressions(writer, input.dims)}}));
  }
  return writer.finish(writer.table({{slot::sizes::Symbols, writer.tables(symbols)},
                                     {slot::sizes::Inputs, writer.tables(inputs)},
                                     {slot::sizes::Guards, write_expressions(writer, sizes.guards)}}),
                       kSizesIdentifier);
}

}  // namespace ingot::formats::blob
