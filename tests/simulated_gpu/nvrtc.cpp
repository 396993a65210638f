// NVRTC, by way of g++. Each source and its library are kept in KERNEL_FOLDER, under a hash of the source.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include <string>

#include "device.h"

namespace {

constexpr int COMPILATION = 6, ARCHITECTURE = 90;

struct Program {
    std::string source, binary;
};

std::string entry_points(const std::string& source) {
    const std::string mark = "\nKERNEL ";
    std::string entries;
    for (size_t at = source.find(mark); at != std::string::npos; at = source.find(mark, at)) {
        at += mark.size();
        const std::string name = source.substr(at, source.find('(', at) - at);
        entries += "extern \"C\" bool launch_" + name + "(const long long* words, unsigned long count) { " +
                   "return invoke(" + name + ", words, count); }\n";
    }
    return entries;
}

}  // namespace

EXPORT nvrtcVersion(int* major, int* minor) { return *major = 12, *minor = 0; }
EXPORT nvrtcGetNumSupportedArchs(int* count) { return *count = 1, 0; }
EXPORT nvrtcGetSupportedArchs(int* architectures) { return *architectures = ARCHITECTURE, 0; }

EXPORT nvrtcCreateProgram(Program** program, const char* source, const char*, int headers, char**, char**) {
    return REQUIRE(headers == 0), *program = new Program{source, ""}, 0;
}

EXPORT nvrtcDestroyProgram(Program** program) { return delete *program, *program = nullptr, 0; }

EXPORT nvrtcCompileProgram(Program* program, int count, const char** options) {
    if (must_fail(__func__)) return COMPILATION;
    std::string all;
    for (int at = 0; at < count; at++) all += std::string(options[at]) + " ";
    REQUIRE(all == "--gpu-architecture=sm_90 --std=c++17 --fmad=false ");

    const std::string stem = KERNEL_FOLDER "/" + std::to_string(std::hash<std::string>()(program->source));
    program->binary = stem + ".so";
    // The lock makes other tests wait for this kernel, rather than compile it too.
    FILE* file = fopen((stem + ".cu").c_str(), "ae");
    REQUIRE(file && flock(fileno(file), LOCK_EX) == 0);
    if (access(program->binary.c_str(), F_OK) != 0) {
        REQUIRE(ftruncate(fileno(file), 0) == 0 && fputs(program->source.c_str(), file) >= 0 && fflush(file) == 0);
        const std::string command = "g++ -std=c++17 -ffp-contract=off -fPIC -shared -nostdlib -pipe -DKERNEL_SOURCE "
                                    "-include '" KERNEL_HEADER "' -x c++ - -o '" + stem + ".part'";
        FILE* compiler = popen(command.c_str(), "we");
        REQUIRE(compiler && fputs((program->source + entry_points(program->source)).c_str(), compiler) >= 0);
        REQUIRE(pclose(compiler) == 0 && rename((stem + ".part").c_str(), program->binary.c_str()) == 0);
    }
    return flock(fileno(file), LOCK_UN), fclose(file);
}

static const char LOG[] = "simulated failure";
EXPORT nvrtcGetProgramLogSize(Program*, size_t* size) { return *size = sizeof LOG, 0; }
EXPORT nvrtcGetProgramLog(Program*, char* log) { return strcpy(log, LOG), 0; }
EXPORT nvrtcGetCUBINSize(Program* program, size_t* size) { return *size = program->binary.size() + 1, 0; }
EXPORT nvrtcGetCUBIN(Program* program, char* binary) { return strcpy(binary, program->binary.c_str()), 0; }
