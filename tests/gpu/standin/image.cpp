#include "image.hpp"

#include <elf.h>

#include <cstdlib>
#include <cstring>
#include <string_view>

namespace standin {
namespace {

constexpr int kMachineCuda = 190, kMachineAmd = 224;
constexpr int kAmdCodeObjectV4 = 2;

template <class T>
T read(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

Elf64_Shdr section(const char* elf, size_t index) {
  return read<Elf64_Shdr>(elf + read<Elf64_Ehdr>(elf).e_shoff + index * sizeof(Elf64_Shdr));
}

std::string_view content(const char* elf, const std::string& name) {
  const auto header = read<Elf64_Ehdr>(elf);
  const char* names = elf + section(elf, header.e_shstrndx).sh_offset;
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr each = section(elf, i);
    if (name == names + each.sh_name) return {elf + each.sh_offset, each.sh_size};
  }
  return {};
}

const char* amd_descriptor(const char* elf, const std::string& kernel) {
  const std::string_view symbols = content(elf, ".dynsym");
  for (size_t at = 0; at < symbols.size(); at += sizeof(Elf64_Sym)) {
    const auto symbol = read<Elf64_Sym>(symbols.data() + at);
    if (kernel + ".kd" != content(elf, ".dynstr").data() + symbol.st_name) continue;
    const Elf64_Shdr home = section(elf, symbol.st_shndx);
    return elf + home.sh_offset + (symbol.st_value - home.sh_addr);
  }
  return nullptr;
}

// A record is a format, an attribute and 16 bits: its value, or in format 4 its further length.
long cubin_parameter_bytes(const char* elf, const std::string& kernel) {
  constexpr int kParameterSize = 0x19;
  const std::string_view records = content(elf, ".nv.info." + kernel);
  for (size_t at = 0; at < records.size();) {
    const auto value = read<uint16_t>(records.data() + at + 2);
    if (records[at + 1] == kParameterSize) return value;
    at += 4 + (records[at] == 4 ? value : 0);
  }
  return -1;
}

}  // namespace

Image::Image(const void* image) : bytes(static_cast<const char*>(image)) {
  if (std::strncmp(bytes, ELFMAG, SELFMAG) != 0) {
    const char* version = std::strstr(bytes, "\n.version ");
    const char* named = std::strstr(bytes, "\n.target ");
    if (!version || !named) return;
    kind = ptx;
    target = "sm_" + std::to_string(std::atoi(named + 12));
    least_driver = (std::atoi(version + 10) + 4) * 1000;  // PTX 6.3 came with CUDA 10
    return;
  }
  const auto header = read<Elf64_Ehdr>(bytes);
  const int abi = header.e_ident[EI_ABIVERSION];
  if (header.e_machine == kMachineCuda) {
    kind = cubin;
    target = "sm_" + std::to_string(header.e_flags >> (abi >= 8 ? 8 : 0) & 0xff);
  } else if (header.e_machine == kMachineAmd && abi == kAmdCodeObjectV4) {
    const std::string_view notes = content(bytes, ".note"), prefix = "amdgcn-amd-amdhsa--";
    const size_t at = notes.find(prefix);
    if (at == notes.npos) return;
    kind = amd;
    // MessagePack puts a short string's length in the byte before it.
    target = notes.substr(at + prefix.size(), (notes[at - 1] & 31) - prefix.size());
  }
}

long Image::parameter_bytes(const std::string& kernel) const {
  if (kind == cubin) return cubin_parameter_bytes(bytes, kernel);
  if (kind == amd) {
    const char* descriptor = amd_descriptor(bytes, kernel);
    return descriptor ? static_cast<long>(read<uint32_t>(descriptor + 8)) : -1;
  }
  const std::string parameter = " " + kernel + "_param_0[";
  const char* declared = std::strstr(bytes, parameter.c_str());
  return declared ? std::atol(declared + parameter.size()) : -1;
}

int Image::wave_size(const std::string& kernel) const {
  constexpr int kWave32 = 1 << 10;
  return kind != amd || read<uint16_t>(amd_descriptor(bytes, kernel) + 56) & kWave32 ? 32 : 64;
}

}  // namespace standin
