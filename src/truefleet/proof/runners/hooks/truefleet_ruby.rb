# Loaded by each Ruby in a check. It waits for RSpec, minitest or test-unit, and writes their results for event_log.py.
# It requires no gem, since that would fix a version before Bundler has chosen one.
module TruefleetHook
  FOLDER = ENV["TRUEFLEET_REPORTS"]
  COMMAND_LINE = File.exist?("/proc/self/cmdline") ? File.binread("/proc/self/cmdline").split("\0") : ["ruby", $0, *ARGV]
  STARTED = { cwd: Dir.pwd, env: ENV.to_h, argv: COMMAND_LINE }

  class << self
    def open(runner)
      return if @log
      stem = "#{FOLDER}/#{Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)}-#{Process.pid}"
      File.write("#{stem}.start", "")
      @log = File.new("#{stem}.#{runner}", "ab")
      @log.sync = true
      @log.write("#{encode(STARTED.merge(runner: runner))}\n")
      ENV["TRUEFLEET_IN_TEST"] = "1"
    end

    def write(event, file, name = "", output = "", seconds = 0)
      path = file ? File.expand_path(file, STARTED[:cwd]) : ""
      @log.write("#{encode(event: event, file: path, name: name, output: output, seconds: seconds.to_f.round(3))}\n")
    end

    # What to run in place of everything, or nil.
    def select
      return unless File.exist?("#{FOLDER}/select.json")
      require "json"
      @select ||= JSON.parse(File.read("#{FOLDER}/select.json", encoding: "UTF-8"))
    end

    def selected?(file)
      file && File.exist?(file) && select["tests"].any? { |test| test["file"] == File.realpath(file) }
    end

    def canary?(name)
      !select["canary"].empty? && name.to_s.include?(select["canary"])
    end

    def encode(value)
      case value
      when Hash then "{#{value.map { |key, each| "#{encode(key)}:#{encode(each)}" }.join(",")}}"
      when Array then "[#{value.map { |each| encode(each) }.join(",")}]"
      when Float then value.to_s
      else
        text = value.to_s.dup.force_encoding("UTF-8").scrub
        "\"#{text.gsub(/["\\\x00-\x1f]/) { |character| format("\\u%04x", character.ord) }}\""
      end
    end
  end

  module RSpecReporter
    def example_started(example)
      @truefleet_name = example.full_description # one without a description gets it only as it ends
      TruefleetHook.write("begin", example.metadata[:rerun_file_path], @truefleet_name) if truefleet_outermost?
      super
    end

    def example_finished(example)
      if truefleet_outermost?
        file, result, error = example.metadata[:rerun_file_path], example.execution_result, example.exception
        outcome = { passed: "passed", failed: "failed" }.fetch(result.status, "skipped")
        output = outcome == "failed" && error ? "#{error.class}: #{error.message}\n#{example.location}" : ""
        TruefleetHook.write("end", file, @truefleet_name)
        TruefleetHook.write(outcome, file, example.full_description, output, result.run_time)
      end
      super
    end

    def notify_non_example_exception(error, context)
      TruefleetHook.open("rspec")
      file = context[/while loading (.+)\.$/, 1]
      TruefleetHook.write("failed", file, "", "#{error.class}: #{error.message}") if file && File.file?(file)
      super
    end

    def start(*)
      TruefleetHook.open("rspec")
      RSpecReporter.outermost ||= self
      super
    end

    def truefleet_outermost?
      equal?(RSpecReporter.outermost)
    end

    class << self
      attr_accessor :outermost
    end
  end

  module RSpecWorld
    def ordered_example_groups
      return super unless TruefleetHook.select
      RSpec.configuration.force(fail_fast: false)
      canaries, others = super.partition { |group| TruefleetHook.canary?(group.description) }
      canaries.each { |group| filtered_examples[group] = group.examples }
      others.select { |group| TruefleetHook.selected?(group.metadata[:file_path]) } + canaries
    end
  end

  module MinitestReporter
    def start
      TruefleetHook.open("minitest")
      MinitestReporter.outermost ||= self
      super
    end

    def prerecord(owner, method)
      truefleet_write("begin", owner.name, method)
      super
    end

    def record(result)
      outcome = result.skipped? ? "skipped" : result.passed? ? "passed" : "failed"
      owner = result.respond_to?(:klass) ? result.klass : result.class.name
      truefleet_write(outcome, owner, result.name, outcome == "failed" ? result.to_s : "", result.time)
      super
    end

    # Minitest shuffles its classes, so the canary is run here, after all the others.
    def report
      canaries = TruefleetHook.select ? Minitest::Runnable.runnables.select { |owner| TruefleetHook.canary?(owner) } : []
      canaries.each { |owner| owner.public_instance_methods(false).each { |method| record(owner.new(method.to_s).run) } }
      super
    end

    def truefleet_write(event, owner, method, *details)
      return unless equal?(MinitestReporter.outermost)
      @truefleet_owners ||= Minitest::Runnable.runnables.group_by(&:name)
      found = @truefleet_owners.fetch(owner, []).find { |each| each.method_defined?(method) }
      # A spec's method is numbered by its place in the file, which any new test above it changes.
      name = "#{owner}##{method.sub(/\Atest_\d{4}_/, "")}"
      TruefleetHook.write(event, found && MinitestReporter.file(found, method), name, *details)
    end

    class << self
      attr_accessor :outermost

      def file(owner, method)
        owner.instance_method(method).source_location&.first
      end
    end
  end

  module MinitestTests
    def runnable_methods
      return super unless TruefleetHook.select
      return [] if TruefleetHook.canary?(self)
      super.select { |method| TruefleetHook.selected?(MinitestReporter.file(self, method)) }
    end
  end

  module TestUnitMediator
    # The canary is run here, after all the others.
    def run_suite(result = nil, **)
      return super if TestUnitCase.result || !result
      TruefleetHook.open("test-unit")
      TestUnitCase.result = result
      super
      canaries = TruefleetHook.select ? Test::Unit::TestCase::DESCENDANTS.select { |owner| TruefleetHook.canary?(owner) } : []
      TestUnitCase.is_canary_due = true
      canaries.each { |owner| owner.suite.tests.each { |test| test.run(result) {} } }
    end
  end

  module TestUnitCase
    def run(context, *, **)
      result = context.respond_to?(:result) ? context.result : context # since version 3.7, a worker's context holds it
      return super unless result.equal?(TestUnitCase.result)
      file = self.class.instance_method(method_name).source_location&.first
      is_due = -> { TruefleetHook.canary?(self.class) ? TestUnitCase.is_canary_due : TruefleetHook.selected?(file) }
      return if TruefleetHook.select && !is_due.call
      before = result.faults.size
      TruefleetHook.write("begin", file, name)
      super
      faults = result.faults.drop(before).group_by(&:label)
      failures = faults.values_at("Failure", "Error").flatten.compact
      outcome = failures.any? ? "failed" : faults["Omission"] || faults["Pending"] ? "skipped" : "passed"
      TruefleetHook.write(outcome, file, name, failures.map(&:long_display).join("\n"), elapsed_time)
    end

    class << self
      attr_accessor :result # of the outermost run
      attr_accessor :is_canary_due
    end
  end

  HOOKS = {
    "RSpec::Core::Reporter" => ->(owner) { owner.prepend(RSpecReporter) },
    "RSpec::Core::World" => ->(owner) { owner.prepend(RSpecWorld) },
    "Minitest::CompositeReporter" => ->(owner) { owner.prepend(MinitestReporter) },
    "Minitest::Test" => ->(owner) { owner.singleton_class.prepend(MinitestTests) },
    "Test::Unit::UI::TestRunnerMediator" => ->(owner) { owner.prepend(TestUnitMediator) },
    "Test::Unit::TestCase" => ->(owner) { owner.prepend(TestUnitCase) },
  }

  if FOLDER && !ENV["TRUEFLEET_IN_TEST"]
    name_of = Module.instance_method(:name)
    attach = ->(owner) { HOOKS[name_of.bind(owner).call]&.call(owner) }
    ObjectSpace.each_object(Class, &attach) # what `ruby -r` names is loaded before this file
    TracePoint.new(:end) { |point| attach.call(point.self) }.enable
  end
end
