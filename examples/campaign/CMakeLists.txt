# A campaign in four shards under ctest, which runs the merge once they have all ended.
#
#   cmake -S examples/campaign -B campaign -DKERNEL=$PWD/libmine.so
#   ctest --test-dir campaign -j 4 --output-on-failure
cmake_minimum_required(VERSION 3.22)
project(campaign NONE)
enable_testing()

find_program(ASSAY assay REQUIRED)
set(KERNEL delta-prefill-cpu-chunked CACHE STRING "The TARGET to fuzz")
set(CASES 1000 CACHE STRING "In all shards together")
set(shards 4)

foreach(shard RANGE 1 ${shards})
  add_test(NAME shard-${shard} COMMAND ${ASSAY} fuzz ${KERNEL} --count ${CASES}
                                       --shard ${shard}/${shards} --json shard-${shard}.json)
  list(APPEND tests shard-${shard})
  list(APPEND reports shard-${shard}.json)
endforeach()

add_test(NAME merge COMMAND ${ASSAY} merge ${reports} --json campaign.json)
set_tests_properties(merge PROPERTIES DEPENDS "${tests}")
