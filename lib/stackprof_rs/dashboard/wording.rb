# frozen_string_literal: true

module StackprofRs
  module Dashboard
    # Numbers and kinds as the pages say them. What was not measured is a dash.
    module Wording
      MISSING = "–"
      KINDS = {
        "n_plus_one" => "N+1 queries", "slow_query" => "Slow query", "many_records" => "Too many records",
        "partials" => "Repeated partial", "http" => "HTTP call", "io_wait" => "Waiting for I/O", "sleep" => "Sleep",
        "pool_wait" => "Connection pool", "lock_wait" => "Lock", "gvl_wait" => "Waiting for the GVL",
        "gc" => "Garbage collection", "cpu_starved" => "Short of CPU", "queued" => "Queue time",
        "code_loading" => "Loading code", "hot_code" => "Hot code"
      }.freeze

      private

      def time(seconds)
        return MISSING unless seconds
        return seconds.zero? ? "0" : "<0.1 ms" if seconds < 0.0001
        return format("%.2f s", seconds) if seconds >= 1

        format(seconds >= 0.1 ? "%.0f ms" : "%.1f ms", seconds * 1000)
      end

      def size(bytes)
        return MISSING unless bytes
        return "0" if bytes.zero?

        bits, unit = { 30 => "GiB", 20 => "MiB" }.find { |least, _| bytes.abs >= 1 << least } || [10, "KiB"]
        format("%<amount>.1f %<unit>s", amount: bytes.fdiv(1 << bits), unit:)
      end

      def growth(bytes) = "#{"+" if bytes&.positive?}#{size(bytes)}"

      def moment(time) = time.getutc.strftime("%F %T UTC")

      def count(number) = number ? number.round.to_s.gsub(/\B(?=(\d{3})+\z)/, ",") : MISSING

      def counted(number, noun) = "#{count(number)} #{noun}#{"s" unless number == 1}"

      def kind_name(kind) = KINDS.fetch(kind, kind)
    end
  end
end
