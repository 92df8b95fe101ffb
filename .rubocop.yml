AllCops:
  TargetRubyVersion: 3.1
  NewCops: enable
  SuggestExtensions: false
  Exclude: [node_modules/**/*, target/**/*, tmp/**/*]

Style/StringLiterals:
  EnforcedStyle: double_quotes
Style/StringLiteralsInInterpolation:
  EnforcedStyle: double_quotes

# A group of examples, or a benchmark, is one block.
Metrics/BlockLength:
  Exclude: [spec/**/*, bench/benchmarks/*]
Metrics/MethodLength:
  Max: 15
Metrics/AbcSize:
  Max: 25

# Tables of figures read best as printf lines.
Style/FormatStringToken:
  Exclude: [bench/**/*]
Style/Documentation:
  Exclude: [examples/**/*, spec/support/stand_ins.rb]
# The command line's messages and the last-resort log must not be silenced by -W0, as `warn` is.
Style/StderrPuts:
  Enabled: false
# Ruby 3.3.0 refuses an anonymous block parameter that is used inside a block.
Naming/BlockForwarding:
  Enabled: false
